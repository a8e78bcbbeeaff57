from .frames import Catalog as Catalog
