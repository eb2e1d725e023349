"""Orders fitted code well: LLVM's code generator alone neither hoists loads nor saves registers."""
