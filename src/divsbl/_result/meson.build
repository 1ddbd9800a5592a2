py.install_sources(
  '__init__.py',
  'covariance.py',
  'result.py',
  subdir: 'divsbl/_result',
)
