py.install_sources(
  '__init__.py',
  '_descent.pyi',
  'conic.py',
  'convex.py',
  'method.py',
  subdir: 'divsbl/methods/penalised',
)

foreach name : ['_anderson', '_descent']
  py.extension_module(
    name, name + '.pyx', dependencies: dependencies, install: true,
    subdir: 'divsbl/methods/penalised',
  )
endforeach
