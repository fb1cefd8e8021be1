head: dirichlet
