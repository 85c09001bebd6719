add_pytest(cli .)
