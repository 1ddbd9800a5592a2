py.install_sources(
  '__init__.py',
  '_blocks.pyi',
  'error_bars.py',
  'frame.py',
  'iteration.py',
  'method.py',
  'posterior.py',
  'prior.py',
  'probe.py',
  subdir: 'divsbl/_images',
)

# Cython writes 1 as a double, and GCC compiles an inline function that it does not inline for
# the oldest processor. It must unroll the arithmetic of a volume's block to vectorise it.
tile_args = cc.get_supported_arguments(
  '-fsingle-precision-constant', '--param=max-completely-peeled-insns=2000',
)
if cc.get_id() == 'gcc'
  tile_args += '-DCYTHON_INLINE=inline __attribute__((always_inline))'
endif

py.extension_module(
  '_blocks', '_blocks.pyx', dependencies: dependencies, install: true,
  subdir: 'divsbl/_images', c_args: tile_args,
)
