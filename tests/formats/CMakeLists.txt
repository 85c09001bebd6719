add_pytest(formats .)
