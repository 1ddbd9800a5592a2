py.install_sources(
  '__init__.py',
  'commands.py',
  'demo.py',
  'files.py',
  'matlab.py',
  'reading.py',
  'solving.py',
  subdir: 'divsbl/cli',
)
