py.install_sources(
  '__init__.py',
  'columns.py',
  'dense.py',
  'wrap.py',
  subdir: 'divsbl/_operators',
)
