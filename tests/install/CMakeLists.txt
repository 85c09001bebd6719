add_pytest(install .)
