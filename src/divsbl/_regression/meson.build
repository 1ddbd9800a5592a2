py.install_sources(
  '__init__.py',
  'samples.py',
  subdir: 'divsbl/_regression',
)
