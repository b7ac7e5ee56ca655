"""Import paths for the classes that Keras recognises by "tensorflow.python." in their module.

Those classes give a module below this package as theirs. It can be imported whether or not
`tensorflow` is an alias, so that pickles load anywhere.
"""
