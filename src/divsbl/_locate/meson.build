py.install_sources(
  '__init__.py',
  'curve.py',
  'distinct.py',
  'fit.py',
  'search.py',
  'sources.py',
  subdir: 'divsbl/_locate',
)
