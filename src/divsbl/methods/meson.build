py.install_sources(
  '__init__.py',
  'base.py',
  'noise.py',
  'validation.py',
  subdir: 'divsbl/methods',
)

subdir('bayes')
subdir('em')
subdir('greedy')
subdir('penalised')
