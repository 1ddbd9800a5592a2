py.install_sources(
  '__init__.py',
  subdir: 'divsbl/_default/survey',
)

foreach name : ['aliases', 'closeness', 'scales', 'span', 'spectrum']
  py.extension_module(
    name, name + '.pyx', dependencies: dependencies, install: true,
    subdir: 'divsbl/_default/survey',
  )
endforeach
