py.install_sources(
  '__init__.py',
  '_rounding.pyi',
  '_survey.pyi',
  'base.py',
  'noise.py',
  'screening.py',
  'validation.py',
  subdir: 'divsbl/methods',
)

foreach name : ['_rounding', '_survey']
  py.extension_module(
    name, name + '.pyx', dependencies: dependencies, install: true,
    subdir: 'divsbl/methods',
  )
endforeach

subdir('bayes')
subdir('em')
subdir('greedy')
subdir('penalised')
