halo_add_pytest(force-styles)
