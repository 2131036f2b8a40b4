//! Recording from inside the program, through the preload library.
