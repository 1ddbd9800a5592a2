project(
  'divsbl', 'c', 'cython',
  version: '0.2.0',
  license: 'BSD-3-Clause',
  meson_version: '>=1.3',
  default_options: ['buildtype=release', 'c_std=gnu11,c11'],
)

fs = import('fs')
py = import('python').find_installation(pure: false)
cc = meson.get_compiler('c')

# None of these changes a finite result; they let the compiler vectorise and inline.
add_project_arguments(
  cc.get_supported_arguments('-fno-math-errno', '-fno-trapping-math', '-fcx-limited-range'),
  cc.get_supported_arguments('-Wno-attributes'),  # Cython repeats a return type's attribute on a local
  '-DNPY_NO_DEPRECATED_API=NPY_1_22_API_VERSION',
  language: 'c',
)
if get_option('poison')
  add_project_arguments('-DDIVSBL_POISON=1', language: 'c')
endif
checked = get_option('bounds_checks') ? 'True' : 'False'
add_project_arguments(
  '-3', '-I', meson.project_source_root() / 'src',
  '-Xboundscheck=' + checked, '-Xinitializedcheck=' + checked,
  '-Xwraparound=False', '-Xcdivision=True', '-Xcpow=True', '-Xauto_pickle=False',
  language: 'cython',
)

numpy_include = run_command(py, '-c', 'import numpy; print(numpy.get_include())', check: true)
dependencies = [
  declare_dependency(compile_args: '-I' + numpy_include.stdout().strip()),
  cc.find_library('m', required: false),
]

# From 1.18 on, SciPy names its BLAS's integer, which may have 64 bits. Before that it is an int.
blas_int = 'from scipy.linalg.cython_blas cimport blas_int'
if not meson.get_compiler('cython').compiles(blas_int, name: 'SciPy has blas_int')
  blas_int = 'ctypedef int blas_int'
endif
configure_file(output: 'blas_int.pxi', command: [py, '-c', 'print("@0@")'.format(blas_int)], capture: true)
add_project_arguments('-I', meson.current_build_dir(), language: 'cython')

twins = get_option('twins') ? ['twins'] : []

subdir('src/divsbl')
