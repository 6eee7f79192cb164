halo_add_pytest(examples)
