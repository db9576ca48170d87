- id: sgeguard
  name: sgeguard check
  description: Checks queue.pl configs, without a cluster.
  entry: sgeguard check --offline
  language: python
  files: (^|/)queue[^/]*\.conf$
