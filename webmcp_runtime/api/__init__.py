"""The public interface: abstract ``Runtime``, ``Session`` and ``Tab``, defined tools and catalogs."""
