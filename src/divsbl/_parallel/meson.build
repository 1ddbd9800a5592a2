py.install_sources(
  '__init__.py',
  'batch.py',
  'cluster.py',
  'job.py',
  'progress.py',
  'services.py',
  'threads.py',
  'workers.py',
  subdir: 'divsbl/_parallel',
)
