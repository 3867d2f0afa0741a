"""What every part needs: errors, atomic files, format versions, defaults, progress and workers."""
