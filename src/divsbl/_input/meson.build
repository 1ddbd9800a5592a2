py.install_sources(
  '__init__.py',
  'checks.py',
  'model.py',
  'problem.py',
  subdir: 'divsbl/_input',
)
