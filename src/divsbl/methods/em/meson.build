py.install_sources(
  '__init__.py',
  '_em.pyi',
  'method.py',
  subdir: 'divsbl/methods/em',
)

foreach name : ['_em', 'steps', 'variance']
  py.extension_module(
    name, name + '.pyx', dependencies: dependencies, install: true,
    subdir: 'divsbl/methods/em',
  )
endforeach
