# The headers that are installed, and so supported: stoker.h and what it leads to.
install(FILES stoker/stoker.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/stoker)

function(stoker_install_headers layer)
  foreach(name IN LISTS ARGN)
    cmake_path(GET name PARENT_PATH folder)
    install(FILES stoker/${layer}/${name}.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/stoker/${layer}/${folder})
  endforeach()
endfunction()

stoker_install_headers(base byte_size codec duration error files json log options patterns random range registry scoped
                       source value watch)
stoker_install_headers(formats location images/colour)
stoker_install_headers(runtime device readings tensors)
stoker_install_headers(comm group job mesh transport)
stoker_install_headers(kernels ops policy sequence_ops split tap update_rules window)
stoker_install_headers(nn dense layer norm recompute sequence split_layers)
stoker_install_headers(data batch_plan batch_size dataset loader own_data partition splits images/geometry images/image
                       images/image_folder images/image_records images/mixers images/published_sets images/rand_augment
                       images/transform images/transforms)
stoker_install_headers(optim adam damping lamb loss_scale muon optimizer parameter_store schedule schedules sgd thor)
stoker_install_headers(models convnet decoding lenet model own_module resnet)
stoker_install_headers(tasks class_loss image_classification metric supervised task)
stoker_install_headers(engine engine engine_options parallel_options tally times)
stoker_install_headers(trainer builtins checkpoint checkpointer hook outcome recipe recipe_files record saved_run train
                       hooks/early_stopping)
stoker_install_headers(cli cli)
