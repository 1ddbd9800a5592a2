py.install_sources(
  '__init__.py',
  '_reweighting.pyi',
  '_sequential.pyi',
  'method.py',
  subdir: 'divsbl/methods/bayes',
)

foreach name : ['_ar1', '_reweighting', '_sequential']
  py.extension_module(
    name, name + '.pyx', dependencies: dependencies, install: true,
    subdir: 'divsbl/methods/bayes',
  )
endforeach
