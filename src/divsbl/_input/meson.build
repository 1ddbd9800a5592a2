py.install_sources(
  '__init__.py',
  'checks.py',
  'frame.py',
  'model.py',
  'noise.py',
  'problem.py',
  'rows.py',
  subdir: 'divsbl/_input',
)
