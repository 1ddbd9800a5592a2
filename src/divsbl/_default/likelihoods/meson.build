py.install_sources(
  '__init__.py',
  subdir: 'divsbl/_default/likelihoods',
)
