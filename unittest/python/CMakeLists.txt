halo_add_pytest(python)
