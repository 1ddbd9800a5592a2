py.install_sources(
  '__init__.py',
  subdir: 'divsbl/_default/linear',
)

foreach name : ['anchored', 'matrix', 'probed', 'shared', 'step'] + twins
  py.extension_module(
    name, name + '.pyx', dependencies: dependencies, install: true,
    subdir: 'divsbl/_default/linear',
  )
endforeach
