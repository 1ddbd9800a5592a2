py.install_sources(
  '__init__.py',
  subdir: 'divsbl/_default/sampler',
)

# Cloned functions need their inline helpers compiled into them, at each vector width.
inline_args = cc.get_id() == 'gcc' ? ['-DCYTHON_INLINE=inline __attribute__((always_inline))'] : []

foreach name : ['chain', 'effects', 'gains', 'places', 'signs', 'stages', 'tally', 'tracks'] + twins
  py.extension_module(
    name, name + '.pyx', dependencies: dependencies, install: true,
    subdir: 'divsbl/_default/sampler',
    c_args: inline_args,
  )
endforeach
