py.install_sources(
  '__init__.py',
  '_solver.pyi',
  'method.py',
  'signals.py',
  'tall.py',
  subdir: 'divsbl/_default',
)

foreach name : [
  '_solver', 'background', 'choose', 'outliers', 'policy', 'powers', 'ratios', 'refining',
  'signs', 'trials', 'verdict',
]
  py.extension_module(
    name, name + '.pyx', dependencies: dependencies, install: true,
    subdir: 'divsbl/_default',
  )
endforeach

subdir('ep')
subdir('likelihoods')
subdir('linear')
subdir('priors')
subdir('sampler')
subdir('survey')
