py.install_sources(
  '__init__.py',
  subdir: 'divsbl/_default/priors',
)

# The kernels are compiled for each width of register, and `engine` picks one on import.
instruction_sets = {'baseline': []}
engine_args = []
if host_machine.cpu_family() == 'x86_64' and cc.get_id() in ['gcc', 'clang']
  instruction_sets += {'avx2': ['-mavx2', '-mfma'], 'avx512': ['-mavx512f', '-mfma']}
  engine_args = ['-DDIVSBL_X86_KERNELS']
endif
# Inlining makes the number of channels a constant. Cython writes 1 as a double.
kernel_args = cc.get_supported_arguments('-ffp-contract=fast', '-fsingle-precision-constant')
if cc.get_id() in ['gcc', 'clang']
  kernel_args += '-DCYTHON_INLINE=inline __attribute__((always_inline))'
endif

foreach name, flags : instruction_sets
  py.extension_module(
    'kernels_' + name, 'kernels.pyx', dependencies: dependencies, install: true,
    subdir: 'divsbl/_default/priors',
    cython_args: ['--module-name', 'divsbl._default.priors.kernels_' + name],
    c_args: kernel_args + flags,
  )
endforeach

foreach name : ['dense', 'engine', 'grid', 'learn', 'runs', 'scattered'] + twins
  py.extension_module(
    name, name + '.pyx', dependencies: [dependencies, dependency('threads')], install: true,
    subdir: 'divsbl/_default/priors',
    c_args: name == 'engine' ? engine_args : [],
  )
endforeach
