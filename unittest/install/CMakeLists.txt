halo_add_pytest(install)
