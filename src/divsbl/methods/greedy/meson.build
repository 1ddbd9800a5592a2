py.install_sources(
  '__init__.py',
  '_greedy.pyi',
  'method.py',
  subdir: 'divsbl/methods/greedy',
)

foreach name : ['_greedy']
  py.extension_module(
    name, name + '.pyx', dependencies: dependencies, install: true,
    subdir: 'divsbl/methods/greedy',
  )
endforeach
