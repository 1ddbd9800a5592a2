py.install_sources(
  '__init__.py',
  '_solver.pyi',
  'method.py',
  'signals.py',
  'tall.py',
  subdir: 'divsbl/_default',
)

foreach name : [
  '_solver', 'attempts', 'cavities', 'choose', 'ep', 'gaussian', 'models', 'outliers', 'scales', 'sites', 'span',
  'stopping', 'variational',
] + twins
  py.extension_module(
    name, name + '.pyx', dependencies: dependencies, install: true,
    subdir: 'divsbl/_default',
  )
endforeach

subdir('coherent')
subdir('edges')
subdir('likelihoods')
subdir('linear')
subdir('priors')
