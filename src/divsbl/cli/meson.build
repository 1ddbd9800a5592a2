py.install_sources(
  '__init__.py',
  'commands.py',
  'demo.py',
  'files.py',
  subdir: 'divsbl/cli',
)
