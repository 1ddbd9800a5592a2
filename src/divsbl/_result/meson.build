py.install_sources(
  '__init__.py',
  'covariance.py',
  'credible.py',
  'migration.py',
  'restore.py',
  'result.py',
  'stack.py',
  'state.py',
  subdir: 'divsbl/_result',
)
