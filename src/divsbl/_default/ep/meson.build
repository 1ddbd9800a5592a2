py.install_sources(
  '__init__.py',
  subdir: 'divsbl/_default/ep',
)

foreach name : ['attempts', 'cavities', 'loop', 'sites', 'stopping', 'variational'] + twins
  py.extension_module(
    name, name + '.pyx', dependencies: dependencies, install: true,
    subdir: 'divsbl/_default/ep',
  )
endforeach
