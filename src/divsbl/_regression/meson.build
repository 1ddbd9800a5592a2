py.install_sources(
  '__init__.py',
  'base.py',
  'classifier.py',
  'intercept.py',
  'outliers.py',
  'regressor.py',
  'samples.py',
  'variance.py',
  subdir: 'divsbl/_regression',
)
