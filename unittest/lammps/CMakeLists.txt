halo_add_pytest(lammps)
