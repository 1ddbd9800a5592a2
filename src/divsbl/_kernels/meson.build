py.install_sources(
  '__init__.py',
  subdir: 'divsbl/_kernels',
)

foreach name : ['blas', 'blocks', 'correlation', 'design', 'posterior'] + twins
  py.extension_module(
    name, name + '.pyx', dependencies: dependencies, install: true,
    subdir: 'divsbl/_kernels',
  )
endforeach
