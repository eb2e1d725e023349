"""LoongArch with LSX or LASX."""
