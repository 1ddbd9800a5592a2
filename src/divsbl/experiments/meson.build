py.install_sources(
  '__init__.py',
  '_audio.py',
  '_block_size.py',
  '_figures.py',
  '_images.py',
  '_pictures.py',
  '_sounds.py',
  '_study.py',
  '_synthetic.py',
  subdir: 'divsbl/experiments',
)
