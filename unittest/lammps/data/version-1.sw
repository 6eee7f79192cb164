# UNITS: metal CITATION: F. H. Stillinger and T. A. Weber, Phys. Rev. B 31, 5262 (1985)
#
# Silicon. The paper's energy scale, 50 kcal/mol, is entered as 2.1683 eV, the value that LAMMPS's
# file of the same name has, so that either file gives the same results. Sigma is in angstrom.
#
# centre j  k   epsilon  sigma   a    lambda  gamma  costheta0        A            B             p  q  tol
  Si     Si Si  2.1683   2.0951  1.8  21      1.2    -0.333333333333  7.049556277  0.6022245584  4  0  0
