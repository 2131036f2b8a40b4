//! The command line that the proftally tools share.
