py.install_sources(
  '__init__.py',
  'base.py',
  'bases.py',
  'columns.py',
  'compose.py',
  'dense.py',
  'norms.py',
  'wrap.py',
  subdir: 'divsbl/_operators',
)
