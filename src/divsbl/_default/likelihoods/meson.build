py.install_sources(
  '__init__.py',
  subdir: 'divsbl/_default/likelihoods',
)

foreach name : ['binary', 'robust', 'rows', 'white'] + twins
  py.extension_module(
    name, name + '.pyx', dependencies: dependencies, install: true,
    subdir: 'divsbl/_default/likelihoods',
  )
endforeach
