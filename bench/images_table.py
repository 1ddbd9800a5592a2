"""Print the tables of docs/images.md: python -m bench.images_table [--large] [PROBLEM ...].

The peer is isotropic total variation, by PyProximal's primal-dual method on PyLops operators. Its
penalty is the best for each problem, as `--tune` finds it by knowing the true image. Its time is
that of one run, stopped as soon as it is within 2% of its least error: once with the usual equal
primal and dual steps, and once with the best steps, which `--tune` finds too.
"""

import argparse
import resource
from itertools import product
from time import process_time

import numpy as np
import pylops
import pyproximal
from scipy.sparse.linalg import aslinearoperator, svds
from threadpoolctl import threadpool_limits

import divsbl
from accuracy import images
from divsbl.metrics import nmse

# The picture, Phi and the SNR; then total variation's penalty and primal step, for a Phi of norm 1.
PROBLEMS = {
    "MRI": ("camera", images.k_space, 30, 0.006, 1.5),
    "deblurring": ("ascent", images.blur, 40, 7.5e-5, 16),
    "inpainting": ("camera", images.pixels, 40, 0.0015, 20),
    "CT": ("patches", images.views, 45, 0.0004, 10),
    "single-pixel": ("camera", images.scrambled, 30, 0.006, 2.5),
}
EQUAL_STEPS = 0.5**0.5
LONGEST = 300  # iterations of total variation, or thrice that with equal steps


def draw(name, n=256):
    rng, (picture, make, snr, *_) = np.random.default_rng(0), PROBLEMS[name]
    if picture == "patches":
        return images.scene(rng, images.patches(rng, (n, n)), make, snr)
    image = images.photograph(picture, min(n, 512))
    return images.scene(rng, np.tile(image, (n // len(image),) * 2), make, snr)


class TotalVariation:
    def __init__(self, scene):
        Phi, self.image = aslinearoperator(scene.Phi), scene.image.ravel()
        norm = svds(Phi, 1, tol=0.1, return_singular_vectors=False, v0=scene.y)[0]
        gradient = pylops.Gradient(scene.image.shape, 8**0.5, kind="forward", dtype=Phi.dtype)
        self.K = pylops.VStack([pylops.aslinearoperator(Phi) * (1 / norm), gradient])
        self.y = scene.y / norm

    def run(self, penalty, step, iterations, callback=None):
        terms = [pyproximal.L2(b=self.y), pyproximal.L21(2, penalty * 8**0.5)]
        g = pyproximal.VStack(terms, nn=[len(self.y), 2 * len(self.image)])
        free = pyproximal.Quadratic()
        return pyproximal.optimization.primaldual.PrimalDual(
            free, g, self.K, 0 * self.image, step, 0.5 / step, niter=iterations, callback=callback
        )

    def errors(self, penalty, step, iterations=LONGEST):
        errors = []
        self.run(penalty, step, iterations, lambda x: errors.append(nmse(x, self.image)))
        return np.array(errors)

    def tune(self, penalty, step):
        """Of the settings near these, the one that is first within 2% of the best error."""
        grid = product(penalty * np.array([0.5, 1, 2]), step * np.array([0.5, 1, 2]))
        paths = {setting: self.errors(*setting) for setting in grid}
        least = min(errors.min() for errors in paths.values())
        return min(paths, key=lambda setting: needed(paths[setting], least))


def needed(errors, least):
    """The iterations to come within 2% of `least`, or all of them."""
    return min(np.flatnonzero(errors <= 1.02 * least) + 1, default=len(errors))


def timed(call, *arguments, repeats=2):
    """The result, and the least seconds of processor time."""
    seconds = []
    for _ in range(repeats):
        start = process_time()
        result = call(*arguments)
        seconds.append(process_time() - start)
    return result, min(seconds)


def ours(scene):
    return divsbl.solve(scene.Phi, scene.y, shape=scene.image.shape, basis="edges")


def row(name):
    scene, (penalty, step) = draw(name), PROBLEMS[name][3:]
    peer = TotalVariation(scene)
    best, usual = peer.errors(penalty, step), peer.errors(penalty, EQUAL_STEPS, 3 * LONGEST)
    each = timed(peer.run, penalty, step, 50)[1] / 50
    fit, seconds = timed(ours, scene)
    covered = np.mean(np.abs(fit.x - peer.image) <= 2 * fit.std)
    ratios = " | ".join(f"{seconds / (each * needed(e, best.min())):.2f}" for e in (usual, best))
    return (
        f"| {name} | {nmse(fit.x, peer.image):.3g} | {best.min():.3g} | {covered:.0%} "
        f"| {seconds:.2f} s | {ratios} |"
    )


def large_row(name):
    small, large = timed(ours, draw(name))[1], timed(ours, draw(name, 1024), repeats=1)[1]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    return f"| {name} | {large:.1f} s | {large / small:.0f} | {peak:.2f} GiB |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=", ".join(PROBLEMS))
    parser.add_argument("--large", action="store_true", help="1024 x 1024 beside 256 x 256")
    parser.add_argument("--tune", action="store_true", help="print the peer's best settings")
    args = parser.parse_args()
    with threadpool_limits(1):
        if args.tune:
            for name in args.names or PROBLEMS:
                print(name, *TotalVariation(draw(name)).tune(*PROBLEMS[name][3:]), flush=True)
        elif args.large:
            print("| 1024 x 1024 | Time | Over 256 x 256 | Peak memory |\n|---|---|---|---|")
            for name in args.names or ["inpainting", "MRI"]:
                print(large_row(name), flush=True)
        else:
            print("| 256 x 256 | NMSE | TV's NMSE | Within 2 std | Time | Over TV's | Over tuned |")
            print("|---" * 7 + "|")
            for name in args.names or PROBLEMS:
                print(row(name), flush=True)
