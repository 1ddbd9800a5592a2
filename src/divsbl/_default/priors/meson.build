py.install_sources(
  '__init__.py',
  subdir: 'divsbl/_default/priors',
)

# GCC unrolls a loop over the 16 levels before it tries to vectorise it, and compiles an inline
# function that it does not inline for the oldest processor.
lane_args = cc.get_supported_arguments('--param=max-completely-peel-times=8')
if cc.get_id() == 'gcc'
  lane_args += '-DCYTHON_INLINE=inline __attribute__((always_inline))'
endif
# The chain is all single precision, and finite by construction. Cython writes 1 as a double,
# and a loop that finds a maximum vectorises only where there is no NaN to look out for.
c_args = {
  'learn': lane_args,
  'chain': lane_args + cc.get_supported_arguments(
    '-fsingle-precision-constant', '-ffinite-math-only', '-fno-signed-zeros',
  ),
}

foreach name : ['chain', 'learn', 'runs'] + twins
  py.extension_module(
    name, name + '.pyx', dependencies: dependencies, install: true,
    subdir: 'divsbl/_default/priors',
    c_args: c_args.get(name, []),
  )
endforeach
