-- Keeps a set of tools for the turns that begin with it.
return call('SET', key.toolset .. args.digest, payload(args.toolset), 'PX', args.time)
