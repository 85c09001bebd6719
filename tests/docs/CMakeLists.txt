add_pytest(docs .)
