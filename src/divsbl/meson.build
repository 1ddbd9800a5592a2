py.install_sources(
  '__init__.py',
  '__main__.py',
  '_core.pyi',
  '_errors.py',
  '_options.py',
  '_solve.py',
  '_task.py',
  '_typing.py',
  'datasets.py',
  'metrics.py',
  'plot.py',
  'py.typed',
  'sklearn.py',
  subdir: 'divsbl',
)

foreach name : ['_core']
  py.extension_module(
    name, name + '.pyx', dependencies: dependencies, install: true,
    subdir: 'divsbl',
  )
endforeach

subdir('_default')
subdir('_images')
subdir('_input')
subdir('_kernels')
subdir('_locate')
subdir('_operators')
subdir('_parallel')
subdir('_regression')
subdir('_result')
subdir('cli')
subdir('embed')
subdir('experiments')
subdir('methods')
